"""What a spec may hold. TOML and YAML are two spellings of this one schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator
from pydantic_core import PydanticCustomError

from neurospec.errors import suggestion

FORMAT_VERSION = 1
MAX_SIDE = 8192
MAX_NODES = 500

Name = Annotated[str, Field(pattern=r"^[^\W\d]\w*$", max_length=100)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Count = Annotated[int, Field(strict=True, ge=1, le=MAX_SIDE)]
Values = Annotated[list[Number], Field(min_length=1)]
Quantity = Literal["luminance", "cones", "white", "spectrum"]
Axis = Literal["channel", "scale", "band", "unit"]
AXES: tuple[Axis, ...] = ("channel", "scale", "band", "unit")


def _kind(value: object) -> str:
    if isinstance(value, dict | BaseModel):
        return "<table>"
    return "<text>" if isinstance(value, str) else "<list>" if isinstance(value, list) else "<number>"


def _one_of(what: str) -> Discriminator:
    return Discriminator(_kind, custom_error_type="kind", custom_error_message=f"Expected {what}")


_Number = Annotated[Number, Tag("<number>")]
_Text = Annotated[str, Tag("<text>")]
Formula = Annotated[_Number | _Text, _one_of("a number or a formula")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_unknown_key(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "hint": suggestion(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "Unknown key '{key}'.{hint}", context)
        return data

    def _exactly_one(self, *keys: str) -> Self:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            raise PydanticCustomError("choice", "Give exactly one of: {keys}", {"keys": ", ".join(keys)})
        return self


class Table(Section):
    """A parameter that varies over one axis, or that is measured from images."""

    value: Number | None = None
    channel: Values | None = None
    scale: Values | None = Field(None, description="High-pass, each scale from fine to coarse, low-pass")
    band: Values | None = None
    unit: Values | None = None
    coordinate: Literal["unit", "row", "column", "scale", "band"] | None = Field(
        None, description="Each unit's own index along this axis, from 0"
    )
    measure: str | None = Field(None, description="`calibrate` sets the values to the mean of this formula")
    fit: str | None = Field(
        None, description="`calibrate` sets the values by least squares, so that `x = formula` holds at rest"
    )

    @model_validator(mode="after")
    def _one_axis(self) -> Self:
        if sum(given is not None for given in (self.measure, self.fit, self.coordinate)) > 1:
            raise PydanticCustomError("choice", "Give at most one of: measure, fit, coordinate")
        return self._exactly_one("value", *AXES, "coordinate")

    @property
    def axis(self) -> Axis | None:
        return next((axis for axis in AXES if getattr(self, axis) is not None), None)


Parameter = Annotated[
    _Number | _Text | Annotated[Values, Tag("<list>")] | Annotated[Table, Tag("<table>")],
    _one_of("a number, a formula, a list or a table"),
]


class Matrix(Section):
    type: Literal["matrix"]
    values: Annotated[list[Values], Field(min_length=1)] | None = Field(None, description="A list of rows")
    file: str | None = Field(None, description="Relative to the spec")
    variable: str | None = Field(None, description="Which array of a .mat or NetCDF file")
    formula: str | None = Field(None, description="Of the row i, the column j (both from 0) and the size n")
    channels: list[str] | None = Field(None, description="Mix channels instead of units, and name the new ones")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.values and len({len(row) for row in self.values}) > 1:
            raise PydanticCustomError("ragged", "The rows of the matrix differ in length")
        return self._exactly_one("values", "file", "formula")


class Diagonal(Section):
    type: Literal["diagonal"]
    values: Parameter


class Gaussian(Section):
    type: Literal["gaussian"]
    sigma: Formula = Field(description="Degrees")


class Filter(Section):
    type: Literal["filter"]
    formula: str = Field(description="The gain at frequency f, with components fx and fy, in cycles a degree")
    edges: Literal["mirror", "periodic"] = "mirror"


class Crop(Section):
    type: Literal["crop"]
    shape: Annotated[list[Count], Field(min_length=2, max_length=2)] = Field(description="Of the centre that is kept")


class SteerablePyramid(Section):
    type: Literal["steerable_pyramid"]
    scales: Annotated[int, Field(strict=True, ge=1, le=20)] = 3
    orientations: Annotated[int, Field(strict=True, ge=1, le=16)] = 4


class BandInteraction(Section):
    type: Literal["band_interaction"]
    space: Formula = Field(description="Standard deviation, in degrees of visual angle")
    scale: Formula = Field(description="Standard deviation, in octaves")
    orientation: Formula = Field(description="Standard deviation, in degrees")


class SpectralIntegration(Section):
    type: Literal["spectral_integration"]


class Mean(Section):
    type: Literal["mean"]


Primitive = (
    Matrix | Diagonal | Gaussian | Filter | Crop | SteerablePyramid | BandInteraction | SpectralIntegration | Mean
)
Operator = Annotated[
    _Text | Annotated[Annotated[Primitive, Field(discriminator="type")], Tag("<table>")],
    _one_of("a formula of operators, or a table with a type"),
]


class Equivalence(Section):
    node: Name
    mapping: Literal["first_order", "operating_point", "fitted"] = "first_order"
    response: Name = Field("xhat", description="This node's parameter that holds the mean response")
    energy: Name = Field("ebar", description="The other node's parameter that holds the mean energy")
    equations: list[str] = Field(
        [],
        max_length=100,
        description="Earlier equations of this node, the latest first, to derive from if its own have left the form",
    )


class Node(Section):
    description: str = ""
    use: str | None = Field(None, description="A template: a shipped name, or a path relative to the spec")
    inputs: Annotated[
        Annotated[list[Name], Tag("<list>")] | Annotated[dict[Name, Name], Tag("<table>")],
        _one_of("a list of names, or a table of name = node"),
    ] = {}
    equations: str = ""
    parameters: dict[Name, Parameter] = {}
    operators: dict[Name, Operator] = {}
    initial: dict[Name, Parameter] = Field({}, description="Each state's starting value; 0 if not given")
    units: Annotated[int, Field(strict=True, ge=1, le=10**7)] | None = Field(
        None, description="The size of the states, where no input or matrix settles it"
    )
    equivalent_to: Equivalence | None = None
    scene: Quantity | None = Field(None, description="Scenes that lack what comes before this node enter here")


class Input(Section):
    description: str = ""
    shape: Annotated[list[Count], Field(max_length=2)] = Field(description="[rows, columns], [units] or []")
    channels: Annotated[list[str], Field(min_length=1)] | Values | None = Field(
        None, description="Names, or wavelengths in nm"
    )
    scene: Quantity = "luminance"


class Document(Section):
    """A neurospec model."""

    format: Literal[1] = 1
    description: str = ""
    extends: str | None = Field(None, description="A shipped name, or a path relative to the spec")
    samples_per_degree: Annotated[Number, Field(gt=0)] | None = None
    parameters: dict[Name, Parameter] = Field({}, description="Visible in every node")
    inputs: dict[Name, Input] = {}
    nodes: Annotated[dict[Name, Node], Field(max_length=MAX_NODES)] = {}
