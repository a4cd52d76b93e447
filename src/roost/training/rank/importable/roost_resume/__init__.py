"""Has Lightning, Hugging Face's Trainer and Accelerate save at the warning, and resume there.

For the first two, `import roost_resume` is all that it takes: it wraps `Trainer.fit` and
`Trainer.train`, which then get a callback and the newest checkpoint. No callback could do this
alone, since both libraries have chosen their checkpoint before they call any. For Accelerate, see
`epochs`.

`roost train` puts this package on the ranks' path. Anywhere else it does nothing, so you may also
copy it into your project (MIT licence). It needs Python 3.9.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from . import imports

_IS_RANK = "ROOST_TRAIN_NODE" in os.environ


def epochs(accelerator: Any, loader: Any, count: int) -> Iterator[tuple[int, Any]]:
    """Yield each epoch that is left, with a stand-in for the prepared `loader`.

        for epoch, loader in roost_resume.epochs(accelerator, loader, 3):
            for batch in loader:
                ...

    The stand-in leaves out the batches that were trained on. Its `step` counts the batches of all
    epochs that came before the current one.
    """
    from . import for_accelerate

    if not _IS_RANK:
        return for_accelerate.plain_epochs(loader, count)
    return for_accelerate.resumed_epochs(accelerator, loader, count)


if _IS_RANK:
    from . import data_workers, for_lightning, for_transformers

    data_workers.outlast_preemption()
    imports.when_imported("lightning.pytorch.trainer.trainer", for_lightning.wrap_fit)
    imports.when_imported("pytorch_lightning.trainer.trainer", for_lightning.wrap_fit)
    imports.when_imported("transformers.trainer", for_transformers.wrap_train)
