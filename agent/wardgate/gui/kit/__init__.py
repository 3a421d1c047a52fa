"""The widgets that screens share. Text from a file, a bundle or a person is only ever shown as plain text."""
