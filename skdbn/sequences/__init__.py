"""Read alignments of proteins or RNA, weigh their sequences, and read a model of them."""

from skdbn.sequences._read import read_alignment
from skdbn.sequences._scores import contact_scores, mutation_scan
from skdbn.sequences._weights import sequence_weights

__all__ = ["contact_scores", "mutation_scan", "read_alignment", "sequence_weights"]
