from phasewatch.readers import read
from phasewatch.model.merge import merge
