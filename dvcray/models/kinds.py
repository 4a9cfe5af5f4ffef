"""The config of any kind of model, told apart by its `kind`. It needs no torch."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from dvcray.models.pdvc.config import PDVCConfig
from dvcray.models.sgr.config import SGRConfig
from dvcray.models.tuner.config import TunerConfig

CaptionerConfig = PDVCConfig | SGRConfig


def _tag(config: Any) -> str:
    kind = config.get("kind", "pdvc") if isinstance(config, dict) else getattr(config, "kind", None)
    return f"<{kind}>"


ModelConfig = Annotated[
    Annotated[PDVCConfig, Tag("<pdvc>")]
    | Annotated[SGRConfig, Tag("<sgr>")]
    | Annotated[TunerConfig, Tag("<tuner>")],
    Discriminator(
        _tag,
        custom_error_type="unknown_kind",
        custom_error_message="Input should be a mapping whose kind is pdvc, sgr or tuner",
    ),
]
