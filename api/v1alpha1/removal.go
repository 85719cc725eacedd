package v1alpha1

// ConfirmRemovalAnnotation holds the token that a status asks for when all of a source's releases are due to be uninstalled
// at once. A token stands for one such occasion.
const ConfirmRemovalAnnotation = "pawl.dev/confirm-removal"
