"""The scores from their definitions, for the sets in an npz file."""

import sys

import numpy as np

arrays = np.load(sys.argv[1])
x, y = (arrays[name].astype(np.float64) for name in ("first", "second"))

cx, cy = np.cov(x, rowvar=False), np.cov(y, rowvar=False)
roots = np.sqrt(np.linalg.eigvals(cx @ cy).astype(complex)).real
print(((x.mean(0) - y.mean(0)) ** 2).sum() + np.trace(cx + cy) - 2 * roots.sum())

kxx, kyy, kxy = ((a @ b.T / x.shape[1] + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
print(sum(k[~np.eye(len(k), dtype=bool)].mean() for k in (kxx, kyy)) - 2 * kxy.mean())

dxx, dyy, dxy = (np.linalg.norm(a[:, None] - b, axis=2) for a, b in ((x, x), (y, y), (x, y)))
dxx, dyy = np.sort(dxx), np.sort(dyy)
print((dxy <= dxx[:, 3:4]).any(0).mean(), (dxy <= dyy[:, 3]).any(1).mean())
print(np.median(dxy.min(0)), np.median(dxx[:, 1]))
