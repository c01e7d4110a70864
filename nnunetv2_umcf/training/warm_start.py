"""Starting from the weights of a trained network."""

import re
from collections.abc import Mapping

from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.model.record import facts_of
from text_priors.errors import name_some

_ADDITION = re.compile(r"(fusion|head|absent)\.")  # either network may lack it
_OUTPUT = re.compile(r"seg_layers\.|\bhead\.|\bout\.conv\.|\bfinal_conv")  # a row for each region
_OF_THE_ENCODER = "fusion.semantic_tokens."
_OF_THE_DATASET = "fusion.semantic_tokens.generic_"


def take_weights(network: nn.Module, trained: Mapping[str, Tensor], source: object, *, as_stock: bool) -> list[str]:
    """Load all that fits, and say in words what did not.

    With `as_stock`, as under nnU-Net's -pretrained_weights, the U-Net's outputs start anew and spare weights are no
    fault. Otherwise a network with the same regions starts with the trained one's logits.
    """
    wanted, notes = network.state_dict(), []
    anew = {name for name in wanted if name.startswith(_OF_THE_DATASET) or (as_stock and ".seg_layers." in name)}
    ours, theirs = (facts.encoder_id if (facts := facts_of(weights)) else None for weights in (wanted, trained))
    if ours and theirs and not ours.same_vectors_as(theirs):
        anew |= {name for name in wanted if name.startswith(_OF_THE_ENCODER)}
        notes.append(f"Its text encoder was {theirs}, so the map from phrases to the field starts anew.")
    reshaped = {name for name in wanted.keys() & trained.keys() - anew if wanted[name].shape != trained[name].shape}
    if outputs := set(filter(_OUTPUT.search, reshaped)):
        notes.append("It has another number of regions, so the output layers start anew.")
    lacking, spare = wanted.keys() - trained.keys() - anew, trained.keys() - wanted.keys()
    unmatched = {name for name in (lacking if as_stock else lacking | spare) if not _ADDITION.match(name)}
    if unlike := sorted(unmatched | reshaped - outputs):
        raise UmcfError(
            f"{source} is another network than the plans describe: they differ in {name_some(unlike, 3)}. For "
            "warm_start and -pretrained_weights, use the plans and the settings that it was trained with."
        )
    network.load_state_dict({name: trained[name] for name in wanted.keys() - anew - outputs - lacking}, strict=False)
    if "fusion.project_out.weight" in lacking:
        nn.init.zeros_(network.get_parameter("fusion.project_out.weight"))
        notes.append("It has no fusion, so the fusion starts anew, with an output of zero.")
    if any(map(_ADDITION.match, spare)):
        notes.append(
            "It has a fusion, a head or a filling of absent sequences that this network lacks. That is left out."
        )
    return notes
