"""The classes that the PyTorch tests name with --arch."""

import torch
from torch import nn
from torch.nn import functional


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 6, 3, dilation=2)
        self.norm = nn.BatchNorm1d(6)
        self.drop = nn.Dropout()
        self.gru = nn.GRU(6, 5, num_layers=2, batch_first=True)
        self.gains = nn.Linear(5, 3)

    def forward(self, features):
        hidden = self.norm(self.conv(functional.pad(features.transpose(1, 2), (4, 0))))
        return self.gains(self.gru(self.drop(hidden.tanh()).transpose(1, 2))[0]).sigmoid()


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 4)
        self.rnn = nn.RNN(4, 5, nonlinearity="relu", batch_first=True)
        self.lstm = nn.LSTM(5, 3, batch_first=True)
        self.norm = nn.LayerNorm(3)

    def forward(self, words, gain, unused=None):
        y, (_, c) = self.lstm(self.rnn(self.words(words))[0])
        return {"tags": self.norm(y) * gain, "cell": c}


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 5)

    def forward(self, x, state):
        return self.lstm(x, state)


class Speaker(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True)
        self.attend = nn.MultiheadAttention(6, 2, batch_first=True)

    def forward(self, x):
        y = self.lstm(x)[0]
        return functional.normalize(self.attend(y, y, y)[0].mean(1))


def encoder():
    return nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)


def images():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(4),
        nn.PReLU(4),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.ConvTranspose2d(4, 4, 3, 2, groups=2),
        nn.GroupNorm(2, 4),
        nn.GELU(),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16, 3),
    )


class Checked(nn.Linear):
    """A trace cannot vouch for this, and torch.export can."""

    def __init__(self):
        super().__init__(4, 2)

    def forward(self, x):
        return super().forward(x) if x.shape[-1] == 4 else x


class Branching(Checked):
    def forward(self, x):
        return x + self.bias[0] if x.sum() > 0 else -x


class Looping(Checked):
    def forward(self, x):
        return torch.stack([x[:, : step + 1].sum(1) for step in range(x.size(1))], 1)


class Flooring(Checked):
    def forward(self, x):
        return 3 * x // 2


class ThroughAView(Checked):
    def forward(self, x):
        y = x + self.bias[0]
        y.transpose(1, 2).relu_()
        return y


class LongerThan100(Checked):
    limit = 100

    def forward(self, x):
        return x * 2 if x.shape[1] > self.limit else x + 1


class LongerThan20(LongerThan100):
    limit = 20


class Remembering(Checked):
    total = 0

    def forward(self, x):
        self.total = self.total + x.mean()
        return x + self.total


class LoopOfSteps(nn.Module):
    """An LSTM written as a loop, for TorchScript."""

    def __init__(self):
        super().__init__()
        self.project, self.mix = nn.Linear(3, 16), nn.Linear(4, 16, bias=False)

    def forward(self, x):
        projected, items = self.project(x), []
        h, c = torch.zeros(1, 4), torch.zeros(1, 4)
        for index in range(x.size(1)):
            i, f, g, o = (projected[:, index] + self.mix(h)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            items.append(h)
        return torch.stack(items, 1)
