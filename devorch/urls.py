from django.urls import include, path
from django.views import defaults

from devorch.admin import site
from devorch.api.errors import as_json_in_the_api
from devorch.api.monitoring import Metrics, healthz

urlpatterns = [
    path("", include("devorch.web.urls")),
    path("admin/", site.urls),
    path("api/", include("devorch.api.urls")),
    path("healthz", healthz),
    path("metrics", Metrics.as_view()),
]

handler400 = as_json_in_the_api(defaults.bad_request, "The request cannot be read.")
handler404 = as_json_in_the_api(defaults.page_not_found, "No such route. /api/docs lists them.")
handler500 = as_json_in_the_api(defaults.server_error, "devorch failed. Its log says why.")
