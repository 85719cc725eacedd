package manifest

import "pawl.dev/pawl/internal/fault"

// CheckEnvironment refuses a container that lists a variable twice. Client-side
// Helm lets that through and later drops both entries; server-side apply refuses
// it, but for a new object only once the operation is under way.
func CheckEnvironment(object *Object) error {
	var podSpec []string
	switch kind := KindOf(object); {
	case kind == Pod:
		podSpec = []string{"spec"}
	case kind.Group == "batch" && kind.Kind == "CronJob":
		podSpec = []string{"spec", "jobTemplate", "spec", "template", "spec"}
	case kind.Group == "batch" || kind.Group == "apps":
		podSpec = []string{"spec", "template", "spec"}
	default:
		return nil
	}
	for _, list := range []string{"initContainers", "containers"} {
		for _, container := range Items(object, append(podSpec, list)...) {
			seen := map[string]bool{}
			for _, variable := range Items(container, "env") {
				name := Text(variable, "name")
				if seen[name] {
					return fault.Permanent(ReasonInvalid,
						"container %s of %s has a duplicate env entry %q; remove one of them from the chart or its values",
						Text(container, "name"), KeyOf(object), name)
				}
				seen[name] = true
			}
		}
	}
	return nil
}
