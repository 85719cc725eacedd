package manifest

import (
	"encoding/base64"
	"maps"
)

// AsStored returns a Secret with its stringData folded into its data, as the API
// server stores it, and a malformed one or any other object as it is. The result shares its content.
func AsStored(object *Object) *Object {
	texts, _ := object.Object["stringData"].(map[string]any)
	if KindOf(object) != Secret || len(texts) == 0 {
		return object
	}
	declared, isMap := object.Object["data"].(map[string]any)
	if !isMap && object.Object["data"] != nil {
		return object
	}
	data := map[string]any{}
	maps.Copy(data, declared)
	for name, value := range texts {
		text, isText := value.(string)
		if !isText && value != nil {
			return object
		}
		data[name] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	stored := &Object{Object: maps.Clone(object.Object)}
	stored.Object["data"] = data
	delete(stored.Object, "stringData")
	return stored
}
