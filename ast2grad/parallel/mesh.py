"""What a transform takes as `mesh=`."""

from types import ModuleType

from .channel import Ranks


class Mesh(Ranks):
    """The ranks of an MPI communicator, by default all of them. Every rank makes it together.

    Unless `compare_values` is False, each call checks that the arrays which should be equal on all ranks are.
    """

    def _transforms(self) -> ModuleType:
        from . import calls

        return calls
