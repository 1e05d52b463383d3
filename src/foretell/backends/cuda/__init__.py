"""The GPU back end, on CuPy. Only a run imports that: plans and CUDA C need no device."""
