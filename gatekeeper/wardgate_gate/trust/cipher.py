"""The one symmetric cipher, Cobblestone-256, over a value that is whole in memory."""

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor


def encrypt(key: bytes, context: bytes, plain: bytes) -> bytes:
    cipher = Cobblestone256Encryptor(key, context)
    return cipher.update(plain) + cipher.finalize()


def decrypt(key: bytes, context: bytes, data: bytes | memoryview) -> bytes:
    """Raises InvalidTag unless key, context and every byte are as they were."""
    cipher = Cobblestone256Decryptor(key, context)
    return cipher.update(data) + cipher.finalize()
