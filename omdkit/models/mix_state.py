"""All that changes in a mix, beside its members' own state."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from omdkit.errors import warn_of_data
from omdkit.models.lockstep import Seat
from omdkit.models.mixer_bench import MixerState
from omdkit.models.mixer_kernels import ROUNDS


@attrs.frozen(eq=False)
class MixState:
    """Replaced in one step, once the members and the mixers have learned the same stretch."""

    names: Sequence[str]
    seats: dict[int, Seat]
    aside: Mapping[str, str]
    """The members that have lost their seats, each with when and why."""
    mixer: MixerState
    steady: MixerState | None

    @property
    def rounds(self) -> int:
        return int(self.mixer.form[ROUNDS])

    def way_back(self) -> Callable[[], None]:
        """To the mixers as they are now."""
        arrays = self.mixer.arrays + (self.steady.arrays if self.steady else [])
        pairs = [(own, own.copy()) for own in arrays]

        def go_back() -> None:
            for own, saved in pairs:
                own[:] = saved

        return go_back

    def after(self, failures: Mapping[int, tuple[int, str]]) -> "MixState":
        """Each failure has the rounds before it, and its cause."""
        seats, aside = self.seats, self.aside
        if failures:
            seats = {k: seat for k, seat in seats.items() if k not in failures}
            causes = {self.names[k]: f"after {n:,} rows: {why}" for k, (n, why) in failures.items()}
            aside = {**aside, **causes}
        return MixState(self.names, seats, aside, self.mixer, self.steady)

    def warn_of_failures_since(self, before: "MixState") -> None:
        for name, why in self.aside.items():
            if name not in before.aside:
                warn_of_data(f"the member {name!r} is set aside {why}")
