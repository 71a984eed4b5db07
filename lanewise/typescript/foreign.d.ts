// A kernel may import device functions and constants from Python. Lanewise checks their use; tsc cannot.
declare module "*.py";
