"""The errors of sharded calls."""

from ..errors import Ast2GradError


class LayoutError(Ast2GradError, ValueError):
    """A strategy or layout does not fit its array, or the number of devices."""


class DisagreementError(Ast2GradError):
    """The ranks are not making the same call. Every rank raises it."""
