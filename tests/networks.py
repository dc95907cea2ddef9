"""A small network around each kind of layer."""

from imagerec.nn.activations import Dropout, Gelu, Relu, Sigmoid, Tanh
from imagerec.nn.attention import Attention, ClassToken, TokenPool, Tokens
from imagerec.nn.combinators import Concatenate, Frozen, Residual, Slowed
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.normalisation import BatchNorm, LayerNorm, Standardise
from imagerec.nn.pooling import AveragePool, GlobalPool, MaxPool
from imagerec.nn.quantised import QuantisedConv, QuantisedDense

IMAGE = (7, 6, 3)


NETWORKS = {
    "dense": [Flatten(), Dense(5), Dense(4)],
    "quantised dense": [Planes(), Tokens(), QuantisedDense(4), Flatten(), QuantisedDense(2)],
    "relu": [Relu()],
    "sigmoid": [Sigmoid()],
    "tanh": [Tanh()],
    "dropout": [Dropout(0.4)],
    "standardise": [Standardise()],
    "flattened planes": [Planes(), Flatten()],
    "batch norm of planes": [Planes(), BatchNorm()],
    "batch norm of vectors": [Flatten(), BatchNorm()],
    "conv": [Planes(), Conv(4, size=4, stride=2, padding=1, bias=True)],
    "quantised conv": [Planes(), QuantisedConv(4, stride=2), QuantisedConv(2, size=1)],
    "max pool": [Planes(), MaxPool()],
    "overlapping max pool": [Planes(), MaxPool(3, stride=2, padding=1)],
    "average pool": [Planes(), AveragePool(3)],
    "sparse average pool": [Planes(), AveragePool(2, stride=3, padding=1)],
    "global pool": [Planes(), GlobalPool()],
    "residual": [Planes(), Residual([Conv(3), Tanh()])],
    "projected residual": [Planes(), Residual([Conv(5, stride=2)], [Conv(5, size=1, stride=2)])],
    "gelu": [Gelu()],
    "layer norm": [LayerNorm()],
    "layer norm of planes": [Planes(), LayerNorm()],
    "attention": [Planes(), Tokens(), Dense(12), Attention(2)],
    "class token": [Planes(), Tokens(), Dense(6), Attention(1), ClassToken()],
    "token pool": [Planes(), Tokens(), Dense(5), TokenPool(6)],
    "concatenate": [Flatten(), Concatenate([Dense(4), Tanh()], [Dense(3)])],
    "slowed": [Flatten(), Slowed([Dense(4), Tanh()], 0.1)],
    "frozen": [Frozen([Flatten(), BatchNorm(), Dense(5)]), Dense(2)],
}
