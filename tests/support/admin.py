"""An admin form that stays open between requests, as in a browser tab."""


class OpenForm:
    def __init__(self, client, row):
        self.client = client
        self.path = f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"
        self._show(client.get(self.path))

    def save(self, **changes):
        """Submit the values that were served, with `changes` applied. A refused form stays open."""
        response = self.client.post(self.path, self.values | changes)
        if response.status_code == 200:
            self._show(response)
        return response

    def _show(self, response):
        self.text, page = response.text, response.context
        forms = [page["adminform"].form]
        for inline in page["inline_admin_formsets"]:
            forms += [inline.formset.management_form, *inline.formset]
        self.values = {
            name: _as_sent(value)
            for form in forms
            for field in form
            for name, value in _inputs(field).items()
            if value is not None and f'name="{name}"' in self.text
        }


def _inputs(field):
    if isinstance(field.value(), dict):
        return {f"{field.html_name}_{key}": value for key, value in field.value().items()}
    return {field.html_name: field.value()}


def _as_sent(value):
    return value.replace("\r\n", "\n").replace("\n", "\r\n") if isinstance(value, str) else value
