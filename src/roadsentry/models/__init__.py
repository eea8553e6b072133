"""The models, by their names in `params.yaml`."""

from roadsentry.models.boosted import Boosted
from roadsentry.models.cascade import Cascade
from roadsentry.models.contract import Model
from roadsentry.models.dfsenet import DFSENet
from roadsentry.models.forest import Forest
from roadsentry.models.novelty import NearestNormal
from roadsentry.models.sequence import Cnn, CnnLstm, Lstm

MODELS: dict[str, type[Model]] = {
    "boosted": Boosted,
    "cascade": Cascade,
    "dfsenet": DFSENet,
    "forest": Forest,
    "novelty": NearestNormal,
    "cnn": Cnn,
    "lstm": Lstm,
    "cnn-lstm": CnnLstm,
}
