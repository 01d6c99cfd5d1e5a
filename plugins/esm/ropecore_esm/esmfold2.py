"""ESMFold 2. The layers are those of its ESM Cambrian."""

from ropecore import Names, Wrapper

esmfold2 = Wrapper(language_model="esmc", keys=["esmc_config"])

NAMES = Names(esmfold2, "esmfold2 EsmFold2Model", verified="run")
