"""Embeds the prompts of the zero-shot prior. This is the only step that needs PyTorch and Transformers."""

import sys
from pathlib import Path

import numpy as np

from lightanomaly.inference.verifier.backbone import SIGLIP

PROMPTS_FILE = "prompts.npz"
_POSITIVE_PROMPTS = (
    "a person lying on the floor", "a person who has fallen on the ground", "a man collapsed on the floor",
    "a woman lying on the ground after a fall", "an unconscious person lying face down on the floor",
    "cctv footage of a person lying on the floor", "a person lying on the floor next to a bed",
    "a person lying on the floor in front of a sofa", "a person curled up on the floor",
    "a person lying on a rug", "a person lying on the pavement", "the legs of a person lying on the floor",
)  # fmt: skip
_NEGATIVE_PROMPTS = (
    "a person sleeping in a bed", "a person lying on a bed", "a patient lying in a hospital bed",
    "a person lying on a sofa", "a person sleeping on a couch", "a person lying on a bench",
    "a person sitting on a sofa", "a person sitting on a chair", "a person sitting on a bed",
    "a person sitting at a desk", "a person standing", "a person walking", "a person crouching",
    "a person bending over", "people walking, seen from above", "cctv footage of people walking",
    "a crowd of people", "a close-up of a person", "an empty room", "cctv footage of an empty room",
    "an empty floor", "an empty bed", "an empty sofa", "a table and chairs", "a rug on the floor",
    "a mattress on the floor", "a bag on the floor", "a pile of clothes on the floor", "boxes on the floor",
    "a dog lying on the floor", "a cat lying on the floor", "a shadow on the ground", "a parked car",
    "a bicycle", "an empty street", "trees and bushes", "shelves in a store", "a dark, blurry photo",
)  # fmt: skip


def write_prompt_embeddings(work_directory: Path) -> None:
    """Write the unit-length text embeddings to `PROMPTS_FILE`."""
    import torch
    from transformers import AutoTokenizer, SiglipTextModel

    tokenizer = AutoTokenizer.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision)
    model = SiglipTextModel.from_pretrained(SIGLIP.repository, revision=SIGLIP.revision, use_safetensors=True)
    arrays = {}
    for name, prompts in (("positive", _POSITIVE_PROMPTS), ("negative", _NEGATIVE_PROMPTS)):
        texts = [f"{prompt}." for prompt in prompts]
        tokens = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")
        with torch.no_grad():
            embeddings = model(input_ids=tokens["input_ids"]).pooler_output
        arrays[name] = torch.nn.functional.normalize(embeddings, dim=1).numpy()
    work_directory.mkdir(parents=True, exist_ok=True)
    np.savez(work_directory / PROMPTS_FILE, **arrays)


if __name__ == "__main__":
    write_prompt_embeddings(Path(sys.argv[1]))
