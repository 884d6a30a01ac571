"""All that a model holds. `Model` is its public face, and takes the lock."""

import attrs
import numpy as np

from omdkit.composition import Composition
from omdkit.data.features import Features
from omdkit.data.rows import Reading
from omdkit.engine.compiled import CompiledEngine
from omdkit.engine.memory import Memory
from omdkit.engine.reference import ReferenceEngine, begin_round
from omdkit.engine.runner import Engine
from omdkit.errors import CompositionError, SpecError, brief, suggest
from omdkit.learning.heads import Heads
from omdkit.learning.pace import Pace
from omdkit.state import Array

ENGINES = ("compiled", "reference")


@attrs.define(eq=False)
class Learner:
    composition: Composition
    engine: Engine
    reading: Reading
    features: Features
    heads: Heads
    pace: Pace = attrs.Factory(Pace)

    @classmethod
    def blank(cls, composition: Composition, engine: Engine) -> "Learner":
        layout, bits = engine.layout, composition.hash_bits
        features = Features(
            limit=layout.max_features,
            hashed=bits is not None,
            fixed_width=composition.parts.fixed_width,
            by_position=layout.preset_features > 0,
        )
        if bits and 1 << bits > layout.max_features:
            most = layout.max_features.bit_length() - 1
            raise CompositionError(f"a full matrix takes at most {most}", ("hash_bits",))
        reading = Reading(composition.missing, composition.categorical, bits)
        return cls(composition, engine, reading, features, Heads.blank(composition, layout))

    @property
    def slots(self) -> int:
        return self.features.width + self.composition.parts.intercept

    def prepare(self, dense: bool) -> None:
        """Load or compile the loop now, and not at the first row."""
        if isinstance(self.engine, CompiledEngine):
            self.engine.native_loop(dense)

    def next_weights(self, memory: Memory) -> Array:
        """w at t + 1 with no row in view. The intercept comes first."""
        if not self.slots:
            return np.empty(0)
        memory.reserve(self.slots)
        with np.errstate(all="ignore"):
            # Adding 0 turns the −0 that a threshold can leave into 0.
            return begin_round(self.composition.parts, memory, np.zeros(self.slots))[1] + 0.0


def choose_engine(composition: Composition, wanted: object) -> Engine:
    if wanted is not None and wanted not in ENGINES:
        raise SpecError(f"cannot be {brief(wanted)}. {suggest(wanted, ENGINES)}", ("engine",))
    lacking = composition.parts.without_kernels()
    if lacking and wanted == "compiled":
        raise CompositionError(
            f"the compiled engine needs kernels, and there are none in {', '.join(lacking)}; "
            "leave `engine` out to run on the reference engine"
        )
    kind = ReferenceEngine if lacking or wanted == "reference" else CompiledEngine
    return kind(composition.parts)
