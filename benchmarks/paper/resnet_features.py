"""Extracts ResNet-50 features from patches: `python resnet_features.py PATCHES.npy FEATURES.npy`.

It needs only torch and timm, so it may run under another interpreter. The weights come from Hugging Face.
"""

import sys

import numpy as np
import timm
import torch

if __name__ == "__main__":
    torch.set_num_threads(1)
    model = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, spread = (torch.tensor(model.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
    features = []
    with torch.inference_mode():
        for patches in torch.from_numpy(np.load(sys.argv[1])).permute(0, 3, 1, 2).split(8):
            pictures = torch.nn.functional.interpolate(patches / 255, size=224, mode="bilinear")
            features.append(model((pictures - mean) / spread).numpy())
    np.save(sys.argv[2], np.concatenate(features))
