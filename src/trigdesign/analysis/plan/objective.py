"""The optimality criterion, prior and nuisance terms selected by `design` and `score` options."""

from dataclasses import dataclass

from trigdesign._utils.errors import InputError, require_positive_number
from trigdesign.analysis.plan.inputs import PlanningInput
from trigdesign.criteria.prediction_variance import At
from trigdesign.designs.problem.builder import ObjectiveKeywords


@dataclass(frozen=True)
class ObjectiveOptions:
    """Options of the `design` and `score` commands that define the objective function.

    Attributes
    ----------
    criterion : str or None
        Name of the optimality criterion. The default is "power" if `amplitude` is set, else "I".
    prior : float or None
        Prior variance of each coefficient.
    trend : bool
        Whether the model includes a linear trend.
    amplitude : float or None
        Amplitude of the rhythm for which the power of the test is computed.
    alpha : float
        Significance level of that test.
    """

    criterion: str | None = None
    prior: float | None = None
    trend: bool = False
    amplitude: float | None = None
    alpha: float = 0.05

    def build_objective_arguments(self, planning_input: PlanningInput) -> ObjectiveKeywords:
        """Return the `criterion`, `prior`, `trend` and `offsets` arguments of `td.design`.

        The `--predict-at` times in `planning_input`, if there are any, determine the criterion.

        Raise `InputError` if both `amplitude` and `prior` are set.
        """
        if self.amplitude is not None and self.prior is not None:
            raise InputError(
                "--amplitude requests the power of a test, which takes no --prior; omit one of them"
            )
        prior = None if self.prior is None else require_positive_number(self.prior, "--prior")
        default_criterion = "I" if self.amplitude is None else "power"
        criterion: At | str
        if planning_input.prediction_times:
            criterion = At(planning_input.prediction_times)
        else:
            criterion = self.criterion or default_criterion
        return ObjectiveKeywords(
            criterion=criterion,
            prior=prior,
            trend=int(self.trend),
            offsets=planning_input.offset_times,
        )
