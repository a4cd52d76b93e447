"""The pull-request service: it turns events of a forge into runs, and reports on them."""

import logging

log = logging.getLogger(__name__)
