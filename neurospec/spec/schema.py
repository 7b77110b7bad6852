"""What a spec may hold. TOML and YAML are two spellings of this one schema."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator
from pydantic_core import PydanticCustomError

from neurospec.errors import suggestion

DEFAULT_SAMPLES_PER_DEGREE = 64
FORMAT_VERSION = 1
MAX_SIDE = 8192
MAX_NODES = 500
MAX_CHANNELS = 1024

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
TimeUnit = Annotated[
    Annotated[Number, Field(ge=1e-9, le=1e9), Tag("<number>")] | Annotated[Literal["s", "ms"], Tag("<text>")],
    _one_of("'s', 'ms' or a number of seconds"),
]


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
    coordinate: Literal["unit", "row", "column", "scale", "band", "x", "y", "spacing"] | None = Field(
        None,
        description="Each unit's own index along this axis, from 0. "
        "x and y are degrees from the centre, and spacing is the degrees between its band's units",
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
    channels: (
        Annotated[
            Annotated[list[str], Tag("<list>")] | Annotated[Literal["same"], Tag("<text>")],
            _one_of("a list of names, or 'same'"),
        ]
        | None
    ) = Field(None, description="Mix channels instead of units, and name the new ones or keep the 'same'")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.values and len({len(row) for row in self.values}) > 1:
            raise PydanticCustomError("ragged", "The rows of the matrix differ in length")
        return self._exactly_one("values", "file", "formula")


class Diagonal(Section):
    type: Literal["diagonal"]
    values: Parameter


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise PydanticCustomError("even", "A kernel's sides must be odd, so that it has a centre")
    return size


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise PydanticCustomError("repeated", "Two channels have the same name")
    return names


def _depth(values: object) -> str:
    is_nested = isinstance(values, list) and values and isinstance(values[0], list) and values[0]
    return "<kernels>" if is_nested and isinstance(values[0][0], list) else "<rows>"  # type: ignore[index]


Edges = Literal["mirror", "reflect", "periodic", "zero"]
Positive = Annotated[Number, Field(gt=0)]
KernelSide = Annotated[Count, AfterValidator(_odd)]
ChannelNames = Annotated[list[str], Field(min_length=1, max_length=MAX_CHANNELS), AfterValidator(_distinct)]
Rows = Annotated[list[Values], Field(min_length=1)]
Kernels = Annotated[Annotated[Rows, Tag("<rows>")] | Annotated[list[Rows], Tag("<kernels>")], Discriminator(_depth)]


class Bank(Section):
    """A filter that may make several channels of one image."""

    @property
    def made_channels(self) -> tuple[str, ...]:
        return tuple(getattr(self, "channels", None) or ())


class Gaussian(Bank):
    type: Literal["gaussian"]
    sigma: Formula = Field(description="Degrees")
    edges: Literal["renormalise", Edges] = "renormalise"
    size: KernelSide | None = Field(None, description="Pixels a side, beyond which it is cut off")
    channels: ChannelNames | None = Field(None, description="Make these channels of a field that has none")

    @model_validator(mode="after")
    def _size_has_edges(self) -> Self:
        if self.size and self.edges == "renormalise":
            raise PydanticCustomError("choice", "With a size, give edges: mirror, reflect, periodic or zero")
        return self


class Kernel(Bank):
    type: Literal["kernel"]
    values: Kernels | None = Field(None, description="A list of rows, or one such list for each channel or scale")
    formula: str | None = Field(None, description="The weight x degrees to the right and y degrees down")
    radius: Positive | None = Field(None, description="The degrees to each side that a formula covers")
    size: KernelSide | None = Field(None, description="The pixels a side that a formula covers")
    normalise: Annotated[bool, Field(strict=True)] = Field(False, description="Scale the weights to sum to 1")
    edges: Edges = "mirror"
    channels: ChannelNames | None = Field(None, description="Make these channels of a field that has none")

    @model_validator(mode="after")
    def _has_one_extent(self) -> Self:
        self._exactly_one("values", "formula")
        if self.values is None:
            return self._exactly_one("radius", "size")
        if self.radius or self.size:
            raise PydanticCustomError("choice", "A radius or a size goes with a formula, not with values")
        kernels: list[Any] = self.values if _depth(self.values) == "<kernels>" else [self.values]
        shapes = {(_odd(len(rows)), _odd(len(row))) for rows in kernels for row in rows}
        if len(shapes) > 1:
            raise PydanticCustomError("ragged", "The kernels, or their rows, differ in length")
        return self


class Filter(Bank):
    type: Literal["filter"]
    formula: str = Field(description="The gain at frequency f, with components fx and fy, in cycles a degree")
    parity: Literal["even", "odd"] = Field("even", description="An odd filter's gain is i times the formula")
    edges: Edges = "mirror"
    channels: ChannelNames | None = Field(None, description="Make these channels of a field that has none")


class Gabor(Bank):
    OPTIONS: ClassVar = ("bandwidth", "aspect", "phase")

    type: Literal["gabor"]
    frequencies: Annotated[list[Positive], Field(min_length=1)] = Field(description="Cycles a degree")
    orientations: Annotated[
        Annotated[int, Field(strict=True, ge=1, le=MAX_CHANNELS), Tag("<number>")] | Annotated[Values, Tag("<list>")],
        _one_of("a count, or a list of degrees"),
    ] = Field(4, description="A count, or degrees. At 0 the stripes are vertical")
    bandwidth: Formula = Field(1.4, description="The full width at half height, in octaves")
    aspect: Formula = Field(1.0, description="The envelope's length along the stripes, over its width")
    phase: Formula = Field(0.0, description="Degrees: 0 is even, and 90 is odd")
    edges: Edges = "mirror"

    @property
    def angles(self) -> list[float]:
        given = self.orientations
        return given if isinstance(given, list) else [180 * step / given for step in range(given)]

    @property
    def made_channels(self) -> tuple[str, ...]:
        return tuple(f"{frequency:g} cpd {angle:g} deg" for frequency in self.frequencies for angle in self.angles)

    @model_validator(mode="after")
    def _channels_can_be_named(self) -> Self:
        if len(self.frequencies) * len(self.angles) > MAX_CHANNELS:
            raise PydanticCustomError("too_many", "A bank may have {most} filters", {"most": MAX_CHANNELS})
        _distinct(list(self.made_channels))
        return self


class Crop(Section):
    type: Literal["crop"]
    shape: Annotated[list[Count], Field(min_length=2, max_length=2)] = Field(description="Of the centre that is kept")


class SteerablePyramid(Section):
    type: Literal["steerable_pyramid"]
    scales: Annotated[int, Field(strict=True, ge=1, le=20)] = 3
    orientations: Annotated[int, Field(strict=True, ge=1, le=16)] = 4
    part: Literal["real", "imaginary"] | None = Field(None, description="Of the complex pyramid")
    edges: Literal["periodic", "mirror", "zero"] = "periodic"

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if self.part and self.orientations == 1:
            raise PydanticCustomError("choice", "A complex pyramid needs at least 2 orientations")
        return self


class LaplacianPyramid(Section):
    type: Literal["laplacian_pyramid"]
    scales: Annotated[int, Field(strict=True, ge=1, le=13)] = Field(3, description="Not counting the low-pass residual")
    edges: Edges = "reflect"


class Resampling(Section):
    type: Literal["downsample", "upsample"]
    factor: Annotated[int, Field(strict=True, ge=1, le=64)] = 2
    taps: Values | None = Field(None, description="The blur along each axis, which is scaled to sum to 1")
    edges: Edges = "reflect"

    @model_validator(mode="after")
    def _can_be_centred(self) -> Self:
        if self.taps and (len(self.taps) % 2 == 0 or sum(self.taps) <= 0):
            raise PydanticCustomError("taps", "Give an odd number of taps, with a sum above 0")
        return self


class BandMeans(Section):
    type: Literal["band_means"]


class Channel(Section):
    type: Literal["channel"]
    name: str = Field(description="The channel to pick")
    of: ChannelNames | None = Field(None, description="All the channels, for .T to put a field among")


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
    Matrix
    | Diagonal
    | Gaussian
    | Kernel
    | Filter
    | Gabor
    | Crop
    | Resampling
    | SteerablePyramid
    | LaplacianPyramid
    | BandInteraction
    | BandMeans
    | Channel
    | SpectralIntegration
    | Mean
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
    time_unit: TimeUnit | None = Field(None, description="Of t and the time constants: s, ms, or so many seconds")
    parameters: dict[Name, Parameter] = Field({}, description="Visible in every node")
    inputs: dict[Name, Input] = {}
    nodes: Annotated[dict[Name, Node], Field(max_length=MAX_NODES)] = {}

    @property
    def takes_colour(self) -> bool:
        """Whether any input needs more of a scene than its luminance."""
        return any(given.scene != "luminance" for given in self.inputs.values())

    @property
    def samples_per_degree_or_default(self) -> float:
        return self.samples_per_degree or DEFAULT_SAMPLES_PER_DEGREE
