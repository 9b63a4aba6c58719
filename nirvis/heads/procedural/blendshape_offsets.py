"""The mean blendshape weights, in mm: for all adults, and for each trait."""

# Corrections to the scans' mean. Its palpebral fissure is 26 mm long and its inner canthi are 37 mm apart, which
# looks beady beside photos, and its brows are low. Our own estimates, from a comparison of average faces.
MEAN_OFFSETS_MM = {
    "inner canthi": 2.9,
    "outer canthi": 0.9,
    "eye-height2": -0.2,
    "eye-corner1-down/up": -1.3,
    "eye-trans-in/out": 0.4,
    "eyelid fullness": 0.6,
    "eyebrows-trans-down/up": 2.1,
    "nose-nostrils-width": -0.6,
    "mouth-angles-down/up": -0.9,
    "temples": 2,
    "forehead-temple": 1.5,
}

# The weights per unit of each trait, for features that `proportions.py` does not constrain. Our own estimates.
TRAIT_OFFSETS_MM = {
    "female": {
        "eyebrows-trans-down/up": 1,
        "cheek hollows": 0.8,
        "mid cheeks": 1,
        "cheek pads": 1.3,
        "cheekbones": 1,
        "chin-width": -2,
        "frontal eminences": 2,
    },
    "male": {"inner brow ridge": 0.3, "eyelid hoods": 0.3, "chin-width": 1.5, "jaw angles": 1},
    "african": {
        "nasal sidewalls": 1,
        "forehead-scale-vert": 3,
        "alae": 0.6,
        "nasal tip": 0.3,
        "labiomental groove": 0.8,
        "eyelid fullness": 0.3,
    },
    "east_asian": {
        "nasal sidewalls": 0.7,
        "eye-height2": -0.4,
        "orbit hollows": -1,
        "eyelid fullness": 0.8,
        "cheekbones": 1.5,
        "mid cheeks": 1,
        "nasal tip": 0.5,
    },
    "european": {"eyelid hoods": 0.3, "chin pad": 1},
    "latin_american": {"cheekbones": 1, "cheek pads": 0.8, "nasal tip": 0.3, "eyelid hoods": 0.4},
    "middle_eastern": {"nose-hump": 1, "nasal dorsum": 1, "orbit hollows": 0.6, "tear troughs": 0.4},
    "south_asian": {"orbit hollows": 0.8, "tear troughs": 0.5, "nasal tip": 0.4, "chin pad": -1},
    "build": {"head-fat": 1.6, "cheek-volume": 1, "neck-double": 2.5, "neck-scale-horiz": 2.5, "cheek pads": 0.8},
    "age": {
        "eye-bag": 1.4,
        "eyelid hoods": 1.8,
        "tear troughs": 1.4,
        "cheek-trans-down/up": -2,
        "cheek pads": 1.5,
        "jowls": 2.8,
        "mouth-upperlip-volume": -0.6,
        "ear-lobe": 2,
        "neck-double": 3,
    },
}
