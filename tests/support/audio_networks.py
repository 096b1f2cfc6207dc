"""PyTorch modules that take audio or spectra. Each has the shape of its input as `shape`."""

import torch
from torch import nn
from torch.nn import functional


class Denoiser(nn.Module):
    shape = (1, None)

    def __init__(self):
        super().__init__()
        self.gru, self.mask = nn.GRU(41, 9, batch_first=True), nn.Linear(9, 82)

    def forward(self, x):
        settings = {
            "n_fft": 80,
            "hop_length": 20,
            "win_length": 63,
            "window": torch.hann_window(63),
        }
        z = torch.stft(x, **settings, return_complex=True, normalized=True)
        mask = self.mask(self.gru(z.abs().pow(0.3).transpose(1, 2))[0]).transpose(1, 2)
        y = z * torch.complex(*mask.chunk(2, 1))
        return x + torch.istft(y, **settings, normalized=True, length=x.shape[-1])


class Polar(nn.Module):
    shape = (1, 2, None)

    def forward(self, x):
        window = torch.hamming_window(48)
        z = torch.stft(
            x.flatten(0, 1), 48, 36, window=window, pad_mode="constant", return_complex=True
        )[:, 1:-1]
        z = torch.polar(z.abs().sqrt(), z.angle()) + z.abs() * torch.exp(1j * z.real) / (
            2 - z.conj() * 0.01
        )
        z = functional.pad(torch.view_as_complex(torch.view_as_real(z).contiguous()), (0, 0, 1, 1))
        return torch.istft(z, 48, 36, window=window, length=x.size(2))


class ByHand(nn.Module):
    """As DTLN frames its signal."""

    shape = (1, None)

    def forward(self, x):
        z = torch.fft.rfft(
            functional.pad(x[None], (5, 9), "reflect")[0].unfold(1, 30, 10), norm="ortho"
        )
        frames = torch.fft.irfft(torch.fft.ifft(torch.fft.fft(z) * 1j), 30).transpose(1, 2)
        length = (frames.shape[-1] - 1) * 10 + 30
        return functional.fold(frames, (1, length), (1, 30), stride=(1, 10))


class AlongFrequency(nn.Module):
    shape = (1, 2, None, 9)

    def __init__(self):
        super().__init__()
        self.conv, self.lstm = (
            nn.Conv2d(12, 8, 1),
            nn.LSTM(8, 4, batch_first=True, bidirectional=True),
        )
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.up = nn.ConvTranspose2d(8, 2, (2, 3), (1, 2))

    def forward(self, x):
        b, _, t, f = x.shape
        x = functional.unfold(functional.pad(x, (0, 0, 1, 0)), (2, 3), padding=(0, 1)).view(
            b, 12, t, f
        )
        h = self.lstm(self.conv(x).permute(0, 2, 3, 1).reshape(b * t, f, 8))[0]
        h = self.attention(h, h, h)[0].reshape(b, t, f, 8).permute(0, 3, 1, 2)
        return self.up(h)[:, :, :-1]


class CumulativeNorm(nn.Module):
    shape = (1, 5, None)

    def forward(self, x):
        count = torch.arange(5, 5 * (x.size(2) + 1), 5, dtype=x.dtype)
        mean = x.sum(1).cumsum(1) / count
        variance = x.square().sum(1).cumsum(1) / count - mean.square()
        return (x - mean[:, None]) / (variance[:, None] + 0.01).sqrt()


class Transforms(nn.Module):
    shape = (1, None)

    def __init__(self):
        super().__init__()
        from torchaudio import transforms

        self.spectrum = transforms.Spectrogram(96, power=None, normalized=True)
        self.back = transforms.InverseSpectrogram(96, normalized=True)
        self.mel, self.db = transforms.MelSpectrogram(n_mels=20), transforms.AmplitudeToDB()
        self.mfcc = transforms.MFCC(n_mfcc=9, log_mels=True, melkwargs={"n_mels": 20})

    def forward(self, x):
        x = self.back(self.spectrum(x).conj())
        return torch.cat([self.db(self.mel(x)), self.mfcc(x)], 1)


class ComparesShapes(Denoiser):
    """As UL-UNAS does, it pads its result back to the length of its input."""

    def forward(self, x):
        settings = {"n_fft": 80, "hop_length": 40, "window": torch.hann_window(80)}
        z = torch.stft(x, **settings, return_complex=True)
        level = z.abs()
        rise = torch.diff(level, dim=1, prepend=level[:, :1]).transpose(1, 2)
        mask = self.mask(self.gru(rise)[0])[..., :41].transpose(1, 2)
        if mask.shape == level.shape and mask.size(1) > 40:
            z = z * mask * torch.tensor(0.5)
        y = torch.istft(z, **settings)
        return functional.pad(y, (0, x.shape[1] - y.shape[1]), value=0.5)


class BranchesOnWholeHops(Denoiser):
    def forward(self, x):
        settings = {"n_fft": 80, "hop_length": 37, "window": torch.hann_window(80)}
        y = torch.istft(torch.stft(x, **settings, return_complex=True), **settings)
        return -y if y.shape == x.shape else y


class WrapsPhase(Denoiser):
    def forward(self, x):
        """The first frame is symmetric, so its phases are 0 or, as rounding has it, ±π."""
        return torch.stft(x, 16, 8, window=torch.hann_window(16), return_complex=True).angle()
