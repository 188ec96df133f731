"""Envelopes f(ℓ): the built-in formulas, and the tables and functions that users bring."""

# How each built-in envelope is typed, and its class in `formulas`. A form that ends in "..." takes a list.
# The classes are given by name, so that the command line can print its help without loading scipy.
FORMS = {
    "exponential:RETENTION": "Exponential",
    "polynomial:BETA": "Polynomial",
    "logarithmic": "Logarithmic",
    "tempered:BETA,TAU": "TemperedPowerLaw",
    "stretched:TAU,GAMMA": "StretchedExponential",
    "mixture:TAU,TAU,...": "Mixture",
}
