# Log each round, the results and the model to an MLflow store.
name: mlflow
