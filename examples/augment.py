"""Random changes to a batch of images, shaped (n, channels, height, width)."""

import torch
from torch import Tensor, nn


def shifted(images: Tensor, most: int) -> Tensor:
    """Move each image by up to `most` pixels along each axis. Its edge pixels fill the gap."""
    n, _, height, width = images.shape
    windows = nn.functional.pad(images, [most] * 4, mode="replicate").unfold(2, height, 1).unfold(3, width, 1)
    top, left = torch.randint(2 * most + 1, (2, n))
    return windows[torch.arange(n), :, top, left]


def flipped(images: Tensor) -> Tensor:
    """Mirror about half of the images, left to right."""
    return torch.where(torch.rand(len(images), 1, 1, 1) < 0.5, images.flip(3), images)


def cut_mix(images: Tensor, targets: Tensor, donors: Tensor, donor_targets: Tensor) -> tuple[Tensor, Tensor]:
    """CutMix (Yun et al. 2019): each image takes a rectangle of its donor, and its target that share of the donor's."""
    n, _, height, width = images.shape
    side = torch.rand(n, 1).sqrt()

    def span(size: int) -> Tensor:
        centres = (torch.arange(size) + 0.5) / size
        return (centres - torch.rand_like(side)).abs() < side / 2

    patch = span(height)[:, None, :, None] & span(width)[:, None, None, :]
    return torch.where(patch, donors, images), targets.lerp(donor_targets, patch.float().mean((2, 3)))
