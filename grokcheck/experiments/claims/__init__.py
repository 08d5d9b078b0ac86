"""The claims, a module for each subject, in the order in which they are reported."""

from grokcheck.experiments.claims import circles, corruption, course, fractions, reach

CLAIMS = (
    course.delay,
    course.delay_plain,
    course.loss_rises,
    course.trained_loss,
    fractions.transition,
    fractions.critical_fraction,
    fractions.width,
    fractions.modulus,
    fractions.momentum,
    circles.circles,
    circles.circles_by_frequency,
    corruption.corruption,
    corruption.pruning,
    reach.easy_operations,
    reach.hard_operation,
    reach.unlearnt_operation,
    reach.linear,
    reach.kernel,
)
