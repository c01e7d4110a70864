"""The small-component and small-ET rules."""

from dataclasses import astuple, dataclass

import cc3d
import numpy as np

from nnunetv2_umcf.brats.editions import ET, TC, WT, Scheme
from nnunetv2_umcf.files.grid import bounding_box

NESTED_REGIONS = (WT, TC, ET)


@dataclass(frozen=True)
class Parts:
    """A mask's tumour, cut into parts of one label that lie in the same components. Rules change only whole parts."""

    mask: np.ndarray
    scheme: Scheme
    part_of_voxel: np.ndarray  # for the mask's non-zero voxels, in order
    labels: np.ndarray  # (parts,)
    voxels: np.ndarray  # (parts,)
    component_voxels: np.ndarray  # (nested regions, parts): infinite where the part is outside the region

    @classmethod
    def of(cls, mask: np.ndarray, scheme: Scheme) -> "Parts":
        tumour = mask[bounding_box(mask)]
        foreground = tumour != 0
        labels = tumour[foreground]
        keys, sizes = labels.astype(np.int64), []
        for region in NESTED_REGIONS:
            inside = np.zeros_like(foreground)
            inside[foreground] = np.isin(labels, region.values(scheme))
            components = cc3d.connected_components(inside)[foreground]
            # A component lies within one of each region around it, so the innermost tells them all.
            keys = np.where(components > 0, components.astype(np.int64) * 256 + labels, keys)
            sizes.append(np.where(components > 0, np.bincount(components)[components], np.inf))
        _, first, part_of_voxel, voxels = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        return cls(mask, scheme, part_of_voxel, labels[first], voxels, np.array(sizes)[:, first])

    def painted(self, labels: np.ndarray) -> np.ndarray:
        """The mask with other labels for its parts."""
        result = self.mask.copy()
        result[self.mask != 0] = labels[self.part_of_voxel]
        return result


@dataclass(frozen=True)
class Rules:
    """Volumes below which a part of the mask is given to the region around it. They apply in this order; 0 is off."""

    wt_component_mm3: float = 0
    tc_component_mm3: float = 0
    et_component_mm3: float = 0
    et_total_mm3: float = 0

    def apply(self, mask: np.ndarray, scheme: Scheme, voxel_mm3: float) -> np.ndarray:
        result, box = mask.copy(), bounding_box(mask)
        parts = Parts.of(mask[box], scheme)
        result[box] = parts.painted(self.labels_for(parts, voxel_mm3))
        return result

    def labels_for(self, parts: Parts, voxel_mm3: float) -> np.ndarray:
        value_of = {tissue: value for value, tissue in parts.scheme.items()}
        # Where an edition lacks these tissues, it also lacks the regions that would be given to them.
        oedema, necrosis, enhancing = (value_of.get(region.painted_as, 0) for region in NESTED_REGIONS)
        whole, core, rim = parts.component_voxels * voxel_mm3
        labels = parts.labels.copy()
        labels[rim < self.et_component_mm3] = necrosis  # innermost first, so that the outer rules have the last word
        labels[core < self.tc_component_mm3] = oedema
        labels[whole < self.wt_component_mm3] = 0
        if parts.voxels[labels == enhancing].sum() * voxel_mm3 < self.et_total_mm3:
            labels[labels == enhancing] = necrosis
        return labels

    def summary(self) -> str:
        effects = [
            "WT components below {:g} mm³ are removed",
            "TC components below {:g} mm³ become oedema",
            "ET components below {:g} mm³ become necrosis",
            "ET below {:g} mm³ in total becomes necrosis",
        ]
        active = [effect.format(limit) for effect, limit in zip(effects, astuple(self), strict=True) if limit]
        return "; ".join(active) or "none"
