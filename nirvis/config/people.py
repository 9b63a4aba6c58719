"""Settings for the population of generated people, and for their appearance in each shot."""

from dataclasses import dataclass

from .settings import Range, SettingError, Settings, declare_setting

HEADWEAR_NAMES = ("cap", "hat", "head_scarf")  # a shot has at most one of these
ACCESSORY_NAMES = (*HEADWEAR_NAMES, "medical_mask", "sunglasses")  # each is a setting of `AppearanceSettings`


@dataclass(frozen=True)
class AncestryWeights(Settings):
    african: float = declare_setting(1.0, "Relative weight of African ancestry", 0, 100)
    east_asian: float = declare_setting(1.0, "Relative weight of East and Southeast Asian ancestry", 0, 100)
    european: float = declare_setting(1.0, "Relative weight of European ancestry", 0, 100)
    latin_american: float = declare_setting(1.0, "Relative weight of Latin American ancestry", 0, 100)
    middle_eastern: float = declare_setting(1.0, "Relative weight of Middle Eastern and North African ancestry", 0, 100)
    south_asian: float = declare_setting(1.0, "Relative weight of South Asian ancestry", 0, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(self.to_dict().values()):
            raise SettingError((), "needs a weight above 0 for at least one ancestry")


@dataclass(frozen=True)
class PopulationSettings(Settings):
    female: float = declare_setting(0.5, "Fraction of people who are women", 0, 1)
    age_years: Range = declare_setting((18.0, 80.0), "Age in years", 18, 90)
    ancestry: AncestryWeights = declare_setting(
        AncestryWeights(), "Ancestry, which sets the distributions of face shape, skin tone, eyes and hair"
    )
    mixed: float = declare_setting(0.12, "Fraction of people with two ancestries", 0, 1)
    build: Range = declare_setting(
        (-2.0, 2.0), "Body build in standard deviations from the mean; negative is lean, positive is heavy", -3, 3
    )
    facial_hair: float = declare_setting(0.65, "Fraction of men with a beard, a mustache or heavy stubble", 0, 1)
    make_up: float = declare_setting(0.6, "Fraction of women with makeup", 0, 1)
    glasses: float = declare_setting(0.4, "Fraction of people with glasses, which they wear in most shots", 0, 1)
    second_hair_style: float = declare_setting(0.5, "Fraction of people with a second hairstyle in some shots", 0, 1)


@dataclass(frozen=True)
class AppearanceSettings(Settings):
    neutral: float = declare_setting(5.0, "Relative weight of the neutral expression", 0, 100)
    smiling: float = declare_setting(1.5, "Relative weight of smiling with closed lips", 0, 100)
    grinning: float = declare_setting(1.2, "Relative weight of smiling with visible teeth", 0, 100)
    talking: float = declare_setting(1.4, "Relative weight of talking", 0, 100)
    frowning: float = declare_setting(0.6, "Relative weight of frowning", 0, 100)
    blinking: float = declare_setting(0.3, "Relative weight of blinking", 0, 100)
    eye_contact: float = declare_setting(0.6, "Fraction of shots in which the gaze is directed at the camera", 0, 1)
    gaze_deg: float = declare_setting(6.0, "Standard deviation of the gaze angle in the other shots", 0, 25)
    cap: float = declare_setting(0.006, "Probability of a cap with a visor in a shot", 0, 1)
    hat: float = declare_setting(0.01, "Probability of a beanie or a brimmed hat in a shot", 0, 1)
    head_scarf: float = declare_setting(0.01, "Probability of a hijab or a head wrap in a shot", 0, 1)
    medical_mask: float = declare_setting(0.002, "Probability of a medical mask in a shot", 0, 1)
    sunglasses: float = declare_setting(0.004, "Probability of sunglasses in a shot; most are clear in NIR", 0, 1)
