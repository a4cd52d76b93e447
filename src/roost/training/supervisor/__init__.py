"""The process that runs a training job: it checks the nodes, starts the ranks and watches them."""
