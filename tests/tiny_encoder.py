"""A tiny BERT with seeded random weights, which needs no network."""

import string
from pathlib import Path

WORDS = """
the a an is are of in on at to with and or no not there left right both bilateral lesion tumor tumour mass area region
frontal parietal temporal occipital lobe hemisphere brain edema oedema necrosis central ring enhancement enhancing
signal high low mixed ventricle ventricular compression midline shift effect small large peritumoral
"""


def tiny_vocabulary(cased=False):
    """Some whole words, and every letter and digit as a piece, so that no English word is [UNK]."""
    letters = (string.ascii_letters if cased else string.ascii_lowercase) + string.digits
    pieces = [*WORDS.split(), *letters, *(f"##{letter}" for letter in letters), *string.punctuation]
    return list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]))


def tiny_config(vocabulary):
    from transformers import BertConfig

    # Large initial weights, so that different phrases get clearly different vectors.
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 64}
    return BertConfig(vocab_size=len(vocabulary), initializer_range=0.3, **sizes)


def write_tiny_encoder(folder, seed=0, cased=False):
    import torch
    from transformers import BertModel

    folder = Path(folder)
    vocabulary = tiny_vocabulary(cased)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        BertModel(tiny_config(vocabulary)).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    return folder
