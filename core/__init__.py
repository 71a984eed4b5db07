"""The neutral middle of the compiler: facts in, checked IR and its analyses out."""
