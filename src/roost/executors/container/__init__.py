"""The container runtimes behind one interface, and the executor that runs steps in them."""
