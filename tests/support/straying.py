"""Thread-code backends that take any allowed schedule, so that small tests meet the schedules of large launches."""

import dataclasses
import functools
import os
import random

from lanewise.backends.simt.backend import Scheduled, freedom_of
from lanewise.backends.simt.schedule import Schedule, Side
from lanewise.core.lift.form import Sweep
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin

FEATURES = ("plain", "slots", "team", "staged", "binned")


def random_schedule(freedom, feature, chance):
    """One that uses the feature, or None if the program does not allow that."""
    sweeps = sorted({step.axis for step in freedom.program.body if isinstance(step, Sweep)})
    if (feature == "team" and not sweeps) or (feature == "binned" and not freedom.bins):
        return None
    rank = freedom.program.kernel.thread_rank
    for _ in range(200):
        order = [*chance.sample(range(rank), rank), *range(rank, 3)]
        is_staged, has_team = feature == "staged", feature == "team" or (feature == "binned" and chance.random() < 0.3)
        sides = []
        for place, axis in enumerate(order):
            is_single = place >= rank or (is_staged and place == 2)
            threads = 1 if is_single else chance.choice([1, 2, 4, 8, 16, 32, 64])
            slots = 1 if is_single or feature == "plain" else chance.choice([1, 2, 4] if rank < 3 else [1, 2])
            sides.append(Side(axis, threads, slots, chance.choice([1, slots])))
        shared_out = frozenset(chance.sample(sweeps, chance.randint(1, len(sweeps))) if has_team and sweeps else ())
        schedule = Schedule(
            tuple(sides),
            team=chance.choice([2, 8, 32, 128]) if shared_out else 1,
            shared_out=shared_out,
            team_leads=not shared_out or chance.random() < 0.5,
            depth=chance.choice([2, 8, 16]) * is_staged,
            rounds=chance.choice([1, 1, 3]) if feature != "plain" else 1,
            binned=tuple(freedom.bins) if feature == "binned" else (),
        )
        if freedom.allows(schedule) and (feature != "slots" or any(side.slots > 1 for side in sides)):
            return schedule
    return None


@functools.cache  # each backend object opens a device, which stays open
def _straying(name):
    base = type(registry.backend(name))

    class Straying(base):
        """The option `using` names the feature, and `general` drops the launch's proofs, as a host's package does.

        LANEWISE_WANDER changes what is chosen at random.
        """

        capabilities = dataclasses.replace(base.capabilities, options={"using": "", "general": "sometimes", "seed": 0})

        def lower(self, kernel, specialisation):
            options = dict(specialisation.options)
            axes = specialisation.assumptions and specialisation.assumptions.axes
            chance = random.Random(f"{kernel.ir} {axes} {options['seed']} {os.environ.get('LANEWISE_WANDER')}")
            if options["general"] == "always" or (options["general"] == "sometimes" and chance.random() < 0.3):
                specialisation = type(specialisation)(specialisation.exact, specialisation.options)
            freedom = freedom_of(kernel, specialisation, self.target)
            if kernel.ir.cooperative:
                return self.artifacts_of(Scheduled(freedom, Schedule()))
            # The rarer a feature is allowed, the more often it is taken when it is.
            wanted = [options["using"]] if options["using"] else [x for x in FEATURES[:0:-1] if chance.random() < 0.7]
            features = wanted if options["using"] else [*wanted, "plain"]
            schedules = (random_schedule(freedom, feature, chance) for feature in features)
            schedule = next(filter(None, schedules), None)
            assert schedule, f"{kernel.ir.name} allows no schedule that is {options['using']}"
            return self.artifacts_of(Scheduled(freedom, schedule))

    return Straying()


@functools.cache
def plugin(name):
    """For "opencl", the plugin of "opencl-straying"."""
    return Plugin("backend", CONTRACT_VERSION, f"{name}-straying", functools.partial(_straying, name))
