"""What parts declare that they provide and need. `compose` and the theorems match on these."""

from enum import StrEnum


class Trait(StrEnum):
    """Each value completes the sentence "... needs". A plugin may add strings of its own."""

    # Provided by the setting: a model, or a `MirrorDescent` game.
    ROWS = "rows of features x"
    INTERCEPT_FLAG = "to be told, as state.intercept, whether slot 0 is the intercept"
    ROUND_COUNT = "to be told, as state.rounds, how many rounds have been learned"
    MATRICES = "a space of matrices, as in MirrorDescent(shape=(m, n))"
    SQUARE_MATRICES = "a space of square matrices, as in MirrorDescent(shape=(n, n))"
    NO_PENALTY = "no penalty"

    # Provided by regularizers, and by stages that learn.
    TAKES_GAPS = "a part that tells a gap from a 0"

    # Provided by regularizers.
    FIXED = "a regularizer that does not change between rounds"
    GROWING = "a regularizer that never falls from one round to the next"
    GROWING_IF_ROWS_KEPT = "a regularizer that never falls so long as every row joins it"
    NONNEGATIVE = "a regularizer that is never negative"
    HOMOGENEOUS = "a regularizer with g(λu) = λ²g(u)"
    FIXED_WIDTH = "a regularizer whose features are all known from the first row"
    TAKES_THRESHOLD = "a regularizer whose play is right with a penalty that is a threshold"
    TAKES_ELASTIC_NET = "a regularizer whose play is right with a threshold plus a multiple of ‖w‖²"
    TAKES_PENALTY = "a diagonal quadratic regularizer on the whole space"
    TAKES_NEWTON_STEPS = "a regularizer that takes Newton steps"
    REFRAMES = "a regularizer that may change a column's frame between scoring and learning a row"
    GATES_LABELS = "a regularizer that has a regression model's labels go through a gate"
    AVERAGES = "a regularizer whose w leans to the mean of the points that its steps reach"
    FORGETS = "a regularizer that lets old rounds fade"
    GRAM = "the regularizer ½wᵀAw, with A = aI + Σ h x xᵀ"
    GRAM_DIAGONAL = "the regularizer ½wᵀAw, with A the diagonal of aI + Σ h x xᵀ"
    LOOKS_AHEAD = "a matrix A that includes the current row"
    RANGE_SCALED_PNORM = "a p-norm scaled by each feature's range, as in eq. (8)"
    RANGE_SCALED_DIAGONAL = "a diagonal matrix scaled by each feature's range, as in eq. (9)"

    # Provided by a regularizer's domain.
    WHOLE_SPACE = "a regularizer defined on the whole space"
    SIMPLEX = "a regularizer whose domain is the simplex"

    # Provided by input rules.
    SUBGRADIENT = "a rule whose input is −η times a subgradient of the loss"
    KEEPS_ROWS = "a rule that gives every row h = 1"
    LABEL_INPUT = "a rule whose input is y·x"
    MARGIN = "a margin rule, whose input is η_t·y·x with η_t = 0 where the hinge loss is 0"
    UNIT_ON_MISTAKES = "a rule with η_t = 1 on mistakes and η_t ≤ 1 elsewhere"
    UNIT_STEPS = "a rule whose every update has η_t = h = 1"
    UNIT_RATE = "a rule with eta = 1"
    TAKES_OFFSET = "a rule that goes by the loss of the score, with any offset in it"

    # Provided by losses.
    LIPSCHITZ = "a loss with a bounded derivative"
    CURVED = "a loss with a second derivative"
    LOG_LOSS = "a loss that is −log_probability(y·s)"
    SQUARED = "the squared loss"

    # Provided by schedules.
    NONDECREASING = "a schedule that never falls"
    CONSTANT = "the schedule 1"
    SQRT = "the schedule √t"
    LINEAR = "the schedule t"
    ADAPTIVE = "the schedule β_t, which grows with the gradients"
    MAX_NORM = "the schedule max ‖x‖²/σ"
