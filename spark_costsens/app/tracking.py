"""The [mlflow] section: a run for each version that is stored."""

from importlib.util import find_spec

from spark_costsens.app.config import MlflowSection
from spark_costsens.workflow.classifier import CostSensitiveClassifierModel


def require_mlflow(section: MlflowSection | None) -> None:
    if section is not None and not find_spec("mlflow"):
        raise ValueError("The config has an [mlflow] section, but MLflow is not installed. Install the mlflow extra.")


def log_version(section: MlflowSection, model: CostSensitiveClassifierModel, path: str, version: int) -> str:
    """Returns the run's id."""
    import mlflow
    from mlflow.exceptions import MlflowException

    from spark_costsens.workflow.tracking import log_to_mlflow

    try:
        if section.tracking_uri:
            mlflow.set_tracking_uri(section.tracking_uri)
        if section.experiment:
            mlflow.set_experiment(section.experiment)
        return log_to_mlflow(model, params={"model_path": path, "model_version": version})
    except (MlflowException, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ValueError(f"Version {version} is stored, but MLflow did not take it: {cause}") from error
