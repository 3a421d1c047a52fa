"""Each kind of draft that a method can hand to the gate. `kinds.py` lists them."""
