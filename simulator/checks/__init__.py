"""The checks that both engines share: races, reads of unset elements, and loops that do not end."""
