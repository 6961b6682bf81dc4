"""Flags that mean the same in every command."""

from launch.command import INTEGER, LIST, NUMBER, SWITCH, TEXT, Flag

FACES = Flag(
    TEXT, "Photos or crops: a folder of one person or with a folder for each, a .zip or .bin file, or `lfw`."
)
MODELS = Flag(LIST, "Recognisers, with commas between: a zoo name, file.onnx, or zoo-name=weights-file.")
PATTERN = Flag(TEXT, "A pattern's JSON file, a run folder, or a published pattern's name.", required=True)
OPACITY = Flag(
    NUMBER, "How much of the skin's colour the paint replaces, up to 1. Default: 0.4, or 0.85 for strokes."
)
SEED = Flag(INTEGER, "Decides every random draw. Default: 0.")
OUT = Flag(TEXT, "The folder to write. Default: a new one under runs/.")
PAIRS = Flag(TEXT, "A pair list or identity file. Default: the one among the faces, or pairs drawn by seed.")
PROTOCOL = Flag(
    TEXT, "`held-out` (default) reports on people that were not searched on; `paper` is in-sample."
)

# How photos become crops and masks: the fields of camojax.faces.loading.Preparation.
PREPARATION = {
    "detector": Flag(TEXT, "A RetinaFace or SCRFD ONNX file. Default: YuNet."),
    "parser": Flag(TEXT, "Masks from a face parser: bisenet=file.onnx or segformer=file.onnx."),
    "masks": Flag(TEXT, "A folder of masks made elsewhere: a PNG for each crop, white on skin."),
    "skin": Flag(TEXT, "`mesh` or `drawn`. Default: mesh, but drawn for crops if the mesh is not on disk."),
    "aligned": Flag(SWITCH, "Take every 112 x 112 picture as an aligned crop, unchecked."),
}

MACHINE = {
    "precision": Flag(TEXT, "Of the search: `auto` (default), `float32` or `bfloat16`. Rates are float32's."),
    "chunk": Flag(INTEGER, "Faces in a network at once, on each device. Default: to suit the device."),
}
