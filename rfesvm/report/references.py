"""The works that a report may cite. A text cites one as `[@key]`."""

import re
from collections.abc import Iterable

_WORKS = {
    "svm": "Cortes C, Vapnik V. Support-vector networks. Machine Learning 20(3):273–297, 1995.",
    "svr": "Smola AJ, Schölkopf B. A tutorial on support vector regression. "
    "Statistics and Computing 14(3):199–222, 2004.",
    "libsvm": "Chang C-C, Lin C-J. LIBSVM: a library for support vector machines. "
    "ACM Transactions on Intelligent Systems and Technology 2(3):27, 2011.",
    "thundersvm": "Wen Z, Shi J, Li Q, He B, Chen J. ThunderSVM: a fast SVM library on GPUs and "
    "CPUs. Journal of Machine Learning Research 19:797–801, 2018.",
    "decremental": "Cauwenberghs G, Poggio T. Incremental and decremental support vector machine "
    "learning. Advances in Neural Information Processing Systems 13:409–415, 2000.",
    "wrapper": "Kohavi R, John GH. Wrappers for feature subset selection. "
    "Artificial Intelligence 97(1–2):273–324, 1997.",
    "rfe": "Guyon I, Weston J, Barnhill S, Vapnik V. Gene selection for cancer classification "
    "using support vector machines. Machine Learning 46(1–3):389–422, 2002.",
    "floating": "Pudil P, Novovičová J, Kittler J. Floating search methods in feature selection. "
    "Pattern Recognition Letters 15(11):1119–1125, 1994.",
    "bias": "Ambroise C, McLachlan GJ. Selection bias in gene extraction on the basis of "
    "microarray gene-expression data. Proceedings of the National Academy of Sciences "
    "99(10):6562–6566, 2002.",
    "stability": "Nogueira S, Sechidis K, Brown G. On the stability of feature selection "
    "algorithms. Journal of Machine Learning Research 18(174):1–54, 2018.",
    "permutation": "Ojala M, Garriga GC. Permutation tests for studying classifier performance. "
    "Journal of Machine Learning Research 11:1833–1863, 2010.",
    "combat": "Johnson WE, Li C, Rabinovic A. Adjusting batch effects in microarray expression "
    "data using empirical Bayes methods. Biostatistics 8(1):118–127, 2007.",
    "fdr": "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. Journal of the Royal Statistical Society B "
    "57(1):289–300, 1995.",
    "decision_curve": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for "
    "evaluating prediction models. Medical Decision Making 26(6):565–574, 2006.",
    "bootstrap_correction": "Tsamardinos I, Greasidou E, Borboudakis G. Bootstrapping the "
    "out-of-sample predictions for efficient and accurate cross-validation. Machine Learning "
    "107(12):1895–1922, 2018.",
}
_CITATION = re.compile(rf"\[@({'|'.join(_WORKS)})\]")


def number_citations(paragraphs: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the paragraphs with citations numbered in order of first use, and the references."""
    numbers: dict[str, int] = {}

    def replace_citation(match: re.Match[str]) -> str:
        return f"[{numbers.setdefault(match[1], len(numbers) + 1)}]"

    numbered = [_CITATION.sub(replace_citation, paragraph) for paragraph in paragraphs]
    return numbered, [_WORKS[key] for key in numbers]
