"""The quantities that a result can hold."""


def contrast_title(contrast: str) -> str:
    """One of attenuation, delta, electron density and dark field."""
    return contrast.replace("_", " ")


def measured_contrast(contrast: str) -> str:
    """The contrast that was reconstructed to give this one."""
    return "delta" if contrast == "electron_density" else contrast


def quantity_label(contrast: str, unit: str) -> str:
    title = "Concentration" if unit == "mg/ml" else contrast_title(contrast).capitalize()
    return title if unit == "1" else f"{title} ({unit})"
