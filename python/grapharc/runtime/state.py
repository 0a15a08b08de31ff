"""The usual base class of a graph's state."""

from pydantic import BaseModel, ConfigDict


class GraphARCState(BaseModel):
    """A pydantic model that refuses unknown fields and validates assignments."""

    model_config = ConfigDict(extra="forbid", validate_assignment=True)
