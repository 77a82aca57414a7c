import pytest

from rfesvm.preprocessing import get_default_positive_class


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("normal", "cancer"),
        ("control", "case"),
        ("Healthy Controls", "AD"),
        ("healthyControl", "ASD"),
        ("HC", "ADHD"),
        ("CN", "AD"),
        ("WT", "KO"),
        ("wild-type", "mutant"),
        ("normal", "abnormal"),
        ("healthy", "not healthy"),
        ("unaffected", "affected"),
        ("non-responder", "Responder"),
        ("nonsmoker", "Smoker"),
        ("no relapse", "Relapse"),
        ("unmethylated", "methylated"),
        ("HPV-", "HPV+"),
        ("negative", "Positive"),
        ("negative control", "HIV negative"),
        ("cancer-free", "cancer"),
        ("low grade", "high grade"),
        ("benign", "Malignant"),
        ("normal", "benign"),
        ("LIVE", "DIE"),
        ("正常", "患者"),
        ("阴性", "阳性"),
        ("未复发", "复发"),
        ("A", "B"),
        ("AML", "nodular"),
        (0, 1),
        (False, True),
    ],
)
def test_get_default_positive_class_two_classes(negative, positive):
    assert get_default_positive_class(sorted([negative, positive])) == positive


def test_get_default_positive_class_three_classes_is_none():
    assert get_default_positive_class(["cancer", "normal", "polyp"]) is None
