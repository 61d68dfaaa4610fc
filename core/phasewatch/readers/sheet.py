"""`Sheet` is another name for `RunBuilder`, which the readers of other packages may import."""

from phasewatch.readers.builder import RunBuilder

Sheet = RunBuilder
