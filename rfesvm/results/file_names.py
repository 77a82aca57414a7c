"""The names of the files in a run's and a sweep's directory. They are part of the stored format."""

RESULT_FILE = "result.json"
MODEL_FILE = "model.skops"
CONFIG_FILE = "config.yaml"
REPORT_FILE = "report.html"
CANDIDATES_FILE = "candidates.csv"
FEATURES_FILE = "features.csv"
PREDICTIONS_FILE = "predictions.csv"
OPTIMISTIC_PREDICTIONS_FILE = "optimistic_predictions.csv"
SAMPLES_FILE = "samples.csv"
WEIGHTS_FILE = "weights.csv"
FIGURES_DIRECTORY = "figures"

COMPARISON_NAME = "comparison"
COMPARISON_TABLE_FILE = f"{COMPARISON_NAME}.csv"

# The tables with one row per sample.
PER_SAMPLE_FILES = (PREDICTIONS_FILE, OPTIMISTIC_PREDICTIONS_FILE, SAMPLES_FILE)
RUN_FILES = (
    RESULT_FILE,
    REPORT_FILE,
    CONFIG_FILE,
    CANDIDATES_FILE,
    FEATURES_FILE,
    WEIGHTS_FILE,
    MODEL_FILE,
    *PER_SAMPLE_FILES,
)
SWEEP_FILES = (
    CONFIG_FILE,
    REPORT_FILE,
    COMPARISON_TABLE_FILE,
    f"{COMPARISON_NAME}.png",
    f"{COMPARISON_NAME}.svg",
)
