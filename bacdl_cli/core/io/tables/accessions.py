"""Names that say by themselves whether they are features' or samples'."""

import re
from collections.abc import Sequence

_PROBE = 5000
_FEATURES = re.compile(
    r"ENS[A-Z]*[GTP]\d{6,}.*|[NX][MRP]_\d{4,}.*|(hsa|mmu|rno)[-.](mir|let)[-.].+|cg\d{8}|ILMN_\d+|\w+_at"
    r"|Y[A-P][LR]\d{3}[CW].*|AT\dG\d{5}|FBgn\d+|WBGene\d+|(OTU|ASV)_?\d+",
    re.I,
)
_GENE_FAMILIES = re.compile(
    r"(ZNF|SLC|RPL|RPS|TMEM|FAM|CCDC|LINC|KRT|COL|MAPK|MAP2K|CDK|CDKN|BRCA|ERBB|PIK3|AKT|STAT|FGFR|CASP|CXCL|MMP|SOX)"
    r"\d+[A-Z]?\d*(\|.*)?|(TP53|EGFR|PTEN|KRAS|NRAS|BRAF|MYC|GAPDH|ACTB|ESR1|CTNNB1|CCND1|RB1|BCL2|VEGFA)(\|.*)?",
    re.I,
)
_FEWEST_FAMILIES = 4
_SAMPLES = re.compile(
    r"(TCGA|TARGET|GTEX)[-._]\w+[-._]\w+.*|GSM\d+.*|[SED]R[RSX]\d{5,}.*|SAM[NED]A?\d+|ACH[-.]\d{6}|[ACGT]{14,}-\d+"
    r"|(sample|patient|subject|donor)[-._ ]?\d+|.+\.bam",
    re.I,
)


def are_features(cells: Sequence[str]) -> bool:
    """Accessions of genes, probes or taxa, or symbols from several of the large gene families."""
    probe = cells[:: len(cells) // _PROBE + 1]
    families = {(found[1] or found[3]).upper() for found in map(_GENE_FAMILIES.fullmatch, probe) if found}
    return len(families) >= _FEWEST_FAMILIES or _mostly(_FEATURES, probe)


def are_samples(cells: Sequence[str]) -> bool:
    """Barcodes and accessions of the large archives, or ``patient_7``."""
    return _mostly(_SAMPLES, cells[:: len(cells) // _PROBE + 1])


def _mostly(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return 2 * sum(pattern.fullmatch(name) is not None for name in cells) > max(len(cells), 2)
