from .api.check import check as check
from .api.cluster import cluster as cluster
from .api.embed import embed as embed
from .api.estimator import ImageClassifier as ImageClassifier
from .api.evaluate import evaluate as evaluate
from .api.evaluate import evaluate_generator as evaluate_generator
from .api.explain import explain as explain
from .api.export import export as export
from .api.inspect import draw_filters as draw_filters
from .api.inspect import inspect as inspect
from .api.predict import Prediction as Prediction
from .api.predict import predict as predict
from .api.pretrain import pretrain as pretrain
from .api.sample import sample as sample
from .api.train import TrainResult as TrainResult
from .api.train import train as train
from .checkpoint.format import Checkpoint as Checkpoint
from .checkpoint.format import load as load
from .errors import ImagerecError as ImagerecError
from .errors import SettingsError as SettingsError
from .report.audit import Audit as Audit
from .report.evaluation import Evaluation as Evaluation
from .runtime.monitor import Monitor as Monitor

__version__: str
