"""A detector and a UNet in the usual shapes of their kinds. Their weights are random."""

import torch
from torch import nn
from torch.nn import functional

CLASSES = 80
_BINS = 16  # each side of a box is a distribution over so many distances
_STRIDES = (8, 16, 32)


def convolution(channels, out_channels, size=1, stride=1, activation=nn.SiLU):
    layer = nn.Conv2d(channels, out_channels, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels), activation())


class CrossStage(nn.Module):
    """Half of the channels go through residual blocks, and every step's result is kept."""

    def __init__(self, channels, out_channels, depth=1):
        super().__init__()
        half = out_channels // 2
        self.enter = convolution(channels, out_channels)
        self.blocks = nn.ModuleList(
            nn.Sequential(convolution(half, half, 3), convolution(half, half, 3)) for _ in range(depth)
        )
        self.leave = convolution((2 + depth) * half, out_channels)

    def forward(self, x):
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolingPyramid(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.enter = convolution(channels, channels // 2)
        self.leave = convolution(2 * channels, channels)

    def forward(self, x):
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


def _stage(channels, depth):
    return [convolution(channels // 2, channels, 3, 2), CrossStage(channels, channels, depth)]


def _head(channels, width, outputs):
    return nn.Sequential(
        convolution(channels, width, 3), convolution(width, width, 3), nn.Conv2d(width, outputs, 1)
    )


def _doubled(x):
    return functional.interpolate(x, scale_factor=2.0)


class Detector(nn.Module):
    """About the size of the smallest YOLO: three scales, a neck both ways, and boxes decoded in the graph."""

    def __init__(self):
        super().__init__()
        self.to_fine = nn.Sequential(convolution(3, 16, 3, 2), *_stage(32, 1), *_stage(64, 2))
        self.to_middle = nn.Sequential(*_stage(128, 2))
        self.to_coarse = nn.Sequential(*_stage(256, 1), PoolingPyramid(256))
        self.up = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.halve = nn.ModuleList([convolution(64, 64, 3, 2), convolution(128, 128, 3, 2)])
        self.down = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.sides = nn.ModuleList(_head(channels, 64, 4 * _BINS) for channels in (64, 128, 256))
        self.classes = nn.ModuleList(_head(channels, CLASSES, CLASSES) for channels in (64, 128, 256))
        for head in self.classes:  # few and unequal scores, as from a trained one, so that errors show
            nn.init.normal_(head[-1].weight, std=0.2)
            nn.init.constant_(head[-1].bias, -4)

    def forward(self, image):
        fine = self.to_fine(image)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.up[0](torch.cat([_doubled(coarse), middle], 1))
        fine = self.up[1](torch.cat([_doubled(middle), fine], 1))
        middle = self.down[0](torch.cat([self.halve[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.halve[1](middle), coarse], 1))
        levels = (fine, middle, coarse)
        sides, scores = (
            torch.cat([head(x).flatten(2) for head, x in zip(heads, levels, strict=True)], 2)
            for heads in (self.sides, self.classes)
        )
        shares = sides.unflatten(1, (4, _BINS)).softmax(2)
        distances = (shares * torch.arange(_BINS).view(_BINS, 1)).sum(2)
        centres, strides = _anchors(int(image.shape[-1]))
        corners = torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1)
        return corners * strides, scores.sigmoid()


def _anchors(side):
    cells = [(x + 0.5, y + 0.5, s) for s in _STRIDES for y in range(side // s) for x in range(side // s)]
    table = torch.tensor(cells).T[None]
    return table[:, :2], table[:, 2:]


def _twice(channels, out_channels):
    first = convolution(channels, out_channels, 3, activation=nn.ReLU)
    return nn.Sequential(first, convolution(out_channels, out_channels, 3, activation=nn.ReLU))


class UNet(nn.Module):
    """Four poolings down, and four transposed convolutions up."""

    def __init__(self, widths=(32, 64, 128, 256), classes=4):
        super().__init__()
        self.down = nn.ModuleList(map(_twice, (3, *widths), widths))
        self.bottom = _twice(widths[-1], 2 * widths[-1])
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[::-1])
        self.up = nn.ModuleList(_twice(2 * width, width) for width in widths[::-1])
        self.classify = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image):
        x = image
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.classify(x)


def seeded(kind, images):
    """Its normalisations take their statistics from `images`, which keeps activations near 1."""
    torch.manual_seed(0)
    network = kind()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
            nn.init.uniform_(layer.bias, 0, 1)  # without it, such a network amplifies every rounding error
    with torch.no_grad():
        network.train()(torch.from_numpy(images))
    return network.eval()
